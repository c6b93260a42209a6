APP = """
import logging
from corral import App

app, own = App(), logging.getLogger("shop")
own.addHandler(logging.StreamHandler())
logging.getLogger("library").addHandler(logging.NullHandler())


@app.action
def speak(ctx):
    logging.getLogger("shop.orders").warning("the app's line")
    logging.getLogger("library").warning("the library's line")
"""


def test_an_app_with_a_handler_on_its_own_logger_gets_each_line_once(app, kit, fleet):
    (fleet.folder / "shop.py").write_text(APP)
    worker = fleet.worker(CORRAL_APP="shop.py")
    app.action(name="speak")(lambda ctx: None).start().result(60)
    assert (worker.said().count("the app's line"), worker.said().count("library's line")) == (1, 1)
