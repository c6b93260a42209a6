"""Sends a page's form as a browser without scripts would."""

import html
import re


class Form:
    """The first form of an answer whose address has `part`, with its hidden fields."""

    def __init__(self, answer, part=""):
        forms = re.findall(r'method="post" action="([^"]+)"(.*?)</form>', answer.text, re.DOTALL)
        address, inner = next(each for each in forms if part in each[0])
        hidden = re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', inner)
        self.address = html.unescape(address)
        self.hidden = {name: html.unescape(value) for name, value in hidden}

    def send(self, browser, **typed):
        return browser.post(self.address, data=self.hidden | typed, follow_redirects=True)


def text_of(answer):
    """What a person reads in the page's main part."""
    main = answer.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", main)).split())
