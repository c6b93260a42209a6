"""Works Temporal's web UI in a browser, as a person would."""

import re
from urllib.parse import quote

from playwright.sync_api import expect

from tests.support import until

OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
HESITATION_MS = 3000
"""A person reads a dialog before confirming it."""


class Operator:
    def __init__(self, page, ui):
        self.page, self._ui = page, ui

    def open(self, workflow):
        until(workflow.status)
        self.page.goto(f"{self._ui}/workflows/{quote(workflow.id, '')}")
        expect(self.page.get_by_role("heading", level=1)).to_contain_text(workflow.id)

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def sees_status(self, status):
        """The page's heading may miss an end that comes just after a request, so it reloads."""
        badge = self.page.get_by_role("main").get_by_role("status").first
        self.tab("Timeline")

        def has_ended():
            self.page.wait_for_timeout(1000)
            if is_running := badge.inner_text().strip() == "RUNNING":
                self.page.reload()
            return not is_running

        until(has_ended)
        expect(badge).to_have_text(status)

    def reads(self, pattern):
        """Waits until the current details match. The UI fetches them anew for the key R."""
        self.tab("User Metadata")
        frames = self.page.locator("iframe")
        expect(frames).to_have_count(2)  # the summary, and the current details
        self.page.get_by_text("Current Details").click()  # A closed dialog may have the focus.

        def match():
            self.page.keyboard.press("r")
            self.page.wait_for_timeout(300)
            return re.search(pattern, frames.last.content_frame.locator("body").inner_text())

        return until(match)

    def cancel(self, hesitation=HESITATION_MS):
        self.page.get_by_role("button", name="Request Cancellation").click()
        self._confirm("Cancel Workflow", "Confirm", hesitation)

    def terminate(self):
        self._choose("Terminate")
        self._confirm("Terminate Workflow", "Terminate")

    def signal(self, name, data=None):
        self._send("Send a Signal", name, data)
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def update(self, name, data=None, refusal=None):
        """The dialog closes if the update succeeds, and else stays open with the reason."""
        dialog = self._send("Send an Update", name, data)
        if refusal:
            expect(dialog.get_by_role("alert").filter(has_text=refusal)).to_be_visible()
            dialog.get_by_role("button", name="Cancel").first.click()
        expect(dialog).to_have_count(0)

    def _send(self, title, name, data):
        """A name with data is typed in. Any other must be on offer."""
        self._choose(title)
        dialog = self.page.get_by_role("dialog", name=title)
        dialog.get_by_role("button", name=re.compile("^Select a")).click()
        dialog.get_by_role("option", name=re.compile("^Custom" if data else f"^{name} ")).click()
        if data:
            dialog.get_by_role("textbox").first.fill(name)
            dialog.get_by_role("textbox", name="Data").fill(data)
        self._confirm(title, "Submit", HESITATION_MS / 3)
        return dialog

    def _choose(self, action):
        self.page.get_by_role("button", name="More Actions").click()
        self.page.get_by_role("menuitem", name=action).click()

    def _confirm(self, title, button, hesitation=HESITATION_MS):
        self.page.wait_for_timeout(hesitation)
        self.page.get_by_role("dialog", name=title).get_by_role("button", name=button).click()
