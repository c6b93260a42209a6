"""The sizes past which a file is refused. They bound the memory and time that reading takes."""

MIB = 1024 * 1024

FILE_BYTES = 2048 * MIB
ROW_CHARACTERS = MIB
COLUMNS = 16_384  # As in Excel.
JSON_DEPTH = 64

# The header is looked for in this much of the file's start.
HEAD_ROWS = 100
HEAD_CHARACTERS = MIB

# What may be read a second time because an unclosed quote swallowed it.
REREAD_CHARACTERS = 16 * MIB

SHEET_ROWS = 1_048_576  # As in Excel.
WORKBOOK_BYTES = 2048 * MIB
# Sheets are streamed, but shared strings and styles are held in memory.
WORKBOOK_HELD_BYTES = 256 * MIB
# Real workbooks expand 5 to 30 times. Small ones are harmless at any ratio.
WORKBOOK_RATIO = 200
WORKBOOK_SMALL_BYTES = 16 * MIB
