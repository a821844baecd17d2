import io
import re

from openpyxl import load_workbook

from liverd.daemon.console.pages.worklist import router
from tests.support.hl7_messages import panel
from tests.support.lab_messages import draw, stiffness


def test_from_the_list_to_a_decision(lab_site, start_console, audit_rows):
    lab_site.feed(
        draw("0110", plt=300, alt=30, ast=30), draw("0201", "I"), draw("0310", "O"), panel(ids="<b>", plt=400)
    )
    lab_site.job()
    client = start_console()
    page = client.get("/worklist?since=&step=").text
    assert page.index("P1") < page.index("&lt;b&gt;") and "<td><b>" not in page
    address = re.search(r'href="(/worklist/\d+)"', page)[1]
    page = client.get(address).text
    assert re.search(r'aria-label="FIB-4: ([^"]+)"', page)[1] == "0.99 on 2026-01-10. 1.43 on 2026-03-10. "
    assert "granulation" not in page and [row.patient_id for row in audit_rows("viewed")] == ["P1"]
    shown = re.search(r'name="shown_step" value="([^"]+)"', page)[1]
    assert client.submit(address, decision="not_appropriate", shown_step=shown).status_code == 400
    assert (
        "&lt;i&gt;frail" in client.submit(address, decision="not_appropriate", shown_step=shown, note="<i>frail").text
    )
    assert address not in client.get("/worklist").text
    assert address + '"' in client.submit("/worklist", words="P1").text
    assert address + '"' in client.submit("/worklist", words="alex test").text

    lab_site.feed(stiffness("0401", 13))
    lab_site.job()
    assert client.submit(address, decision="done", shown_step=shown).status_code == 409
    assert "Refer urgently" in client.get("/worklist?step=refer").text
    sheet = load_workbook(io.BytesIO(client.submit("/worklist/export?step=refer").content)).active
    assert [row[1] for row in sheet.values] == ["patient_id", "P1"]
    assert [(row.actor, row.patient_id) for row in audit_rows("exported")] == [("ada", "P1")]


def test_bad_requests_and_strangers_are_refused(start_console):
    client = start_console()
    for path, status in (("?since=soon", 400), ("?since=2026-02-01&until=2026-01-01", 400), ("/9", 404)):
        assert client.get(f"/worklist{path}").status_code == status
    client.cookies.clear()
    for route in router.routes:
        response = client.request(*route.methods, route.path.format(entry_id=1), allow_redirects=False)
        assert response.headers["location"].startswith("/login")


def test_names_are_found_as_they_are_typed_on_any_keyboard(lab_site, start_console):
    lab_site.feed(panel().replace(b"Test^Alex", "O'MÜLLER^Łukasz".encode()))
    lab_site.job()
    client = start_console()
    for words, is_found in (("omuller, lukasz", True), ("müller", True), ("miller", False)):
        assert ("Łukasz" in client.submit("/worklist", words=words).text) == is_found
