from corral.starter.cli import main

main()
