"""Real browsers, driven through Selenium. A test is skipped where one is not installed."""

import os
import shutil
from pathlib import Path

import pytest

QUIET_CHROMIUM = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


def program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    if os.environ.get("FCMSEG_NEEDS_BROWSERS"):
        pytest.fail(f"{names[0]} is not on PATH")
    pytest.skip(f"{names[0]} is not on PATH")


def start(name):
    from selenium import webdriver

    if name == "Firefox":
        options, words = webdriver.FirefoxOptions(), ["-headless"]
        options.binary_location = program("firefox-esr", "firefox")
        kind, service = webdriver.Firefox, webdriver.FirefoxService(program("geckodriver"))
    else:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        options, words = webdriver.ChromeOptions(), [*QUIET_CHROMIUM, *["--no-sandbox"] * is_root]
        options.binary_location = program("chromium", "chromium-browser")
        kind, service = webdriver.Chrome, webdriver.ChromeService(program("chromedriver"))
    for word in words:
        options.add_argument(word)
    options.enable_bidi = True
    return kind(options, service)


class Page:
    """A browser's tab. `complaints` are its errors, which include refused requests."""

    def __init__(self, driver):
        self.driver, self.complaints = driver, []
        driver.script.add_javascript_error_handler(self.complaints.append)
        driver.script.add_console_message_handler(self.complaints.append)

    def open(self, path, width=1280, height=800):
        self.driver.get("about:blank")
        size = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(self.driver.current_window_handle, size)
        self.driver.get(Path(path).resolve().as_uri())
        self.run("addEventListener('securitypolicyviolation', (e) => console.log(e.blockedURI))")
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map((it) => {expression})"
        return self.run(script, selector)

    def texts(self, selector):
        return self.each(selector, "it.textContent")

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(*keys).perform()

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 30, 0.02).until(lambda _: condition())

    def download(self, folder):
        folder.mkdir()
        self.driver.browser.set_download_behavior(allowed=True, destination_folder=str(folder))
        self.find("#download").click()
        return self.wait(lambda: [one for one in folder.glob("*.tsv") if one.stat().st_size])[0]


@pytest.fixture(scope="session", params=["Chromium", "Firefox"])
def tab(request):
    with start(request.param) as driver:
        yield Page(driver)


@pytest.fixture
def opened(tab):
    """Open a report. Afterwards, it must have raised no error and asked for no other file."""
    yield tab.open
    tab.run("localStorage.clear()")
    complaints, tab.complaints[:] = [*tab.complaints], []
    assert not complaints
