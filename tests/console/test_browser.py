from liverd.daemon.labels.store import labelled_exams
from liverd.daemon.simulation.studies import simulated_exam
from tests.console.stored import graded, receive
from tests.support.browser import browser_page


def test_radiologist_labels_blind_then_sees_the_grade(start_console, settings, database):
    client = start_console(reports={"shadow": True})
    older, newer = (
        receive(settings, database, simulated_exam(name, 20, 1, size=(240, 320))[:2], graded("mild"))[0]
        for name in ("Older", "Newer")
    )
    with browser_page() as page:
        complaints, requested = [], []
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(client.server.url + "/labels")
        page.get_by_label("User name").fill("ada")
        page.get_by_label("Password").fill(client.password)
        page.get_by_role("button", name="Sign in").click()

        page.get_by_role("link", name="SIMULATED, Newer").click()
        page.get_by_label("Moderate").check()
        assert "steatosis" not in page.inner_text("main")
        page.get_by_role("button", name="Save and go to next").click()
        page.wait_for_url(f"**/labels/{older}?done=next")

        page.get_by_role("link", name="Exams", exact=True).click()
        page.get_by_label("Search words").fill("newer")
        page.keyboard.press("Enter")
        page.wait_for_url("**search=*")
        page.get_by_role("link", name="SIMULATED").click()
        page.get_by_role("button", name="Show the grade").click()
        page.locator(".verdict", has_text="Mild steatosis").wait_for()
        for picture in page.locator("img").all():
            picture.scroll_into_view_if_needed()
            assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") == 320

        page.set_viewport_size({"width": 400, "height": 800})
        for name in ("Overview", "Exams", "Labels", "Models", "Drift", "Audit"):
            page.get_by_role("link", name=name, exact=True).click()
            page.get_by_role("heading", name=name, exact=True).wait_for()
            page.wait_for_load_state()
            assert page.evaluate("document.documentElement.scrollWidth") <= 400, name
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/login")

    assert not complaints
    assert all(url.startswith(client.server.url) and "newer" not in url.lower() for url in requested)
    with database.read() as connection:
        label = labelled_exams(connection)[newer]
    assert (label.grade, label.independent) == (2, True)
