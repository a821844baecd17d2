"""A real Chromium that can reach loopback and nothing else."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.environment import program

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    # WebGL without a GPU.
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
]


@contextmanager
def browser_page(width=1300, height=800, **context_options):
    """A Playwright page. `page.context.browser` opens further sessions in the same Chromium."""
    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        try:
            context = browser.new_context(viewport={"width": width, "height": height}, **context_options)
            context.set_default_timeout(180_000)
            yield context.new_page()
        finally:
            browser.close()
