"""The HTML pages in a real browser."""

import pytest

from tenon.cli.diff import page as diff_page
from tenon.cli.savings import page as savings_page
from tenon.v1 import scheduler_pb2 as pb
from tests.support.browser import chromium
from tests.support.replies import diff_reply, savings_reply
from tests.support.server import ROOT, tenon

PAGES = {"savings": (savings_reply, savings_page.render_page), "diff": (diff_reply, diff_page.render_page)}
MARKUP = """"'></title></style></script><img src=a.png onerror=console.log(1)><u class=x>&amp;{{7*7}}"""

# What sticks out of its parent or lies over a sibling, and figures that are broken across lines.
FAULTS = """(() => {
  for (const folded of document.querySelectorAll("details")) folded.open = true;
  const faults = [];
  const tell = (what, element) => faults.push(`${what}: ${element.outerHTML.slice(0, 150)}`);
  const reaches = (a, b) => a.left < b.right - 1 && a.top < b.bottom - 1;
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  for (const parent of document.querySelectorAll("body, body :not(script)")) {
    const outer = parent.getBoundingClientRect(), style = getComputedStyle(parent), earlier = [];
    if (style.display === "inline" || style.display === "none") continue;
    if (parent.scrollWidth > parent.clientWidth + 1 && style.textOverflow !== "ellipsis")
      tell("overflows", parent);
    if (!parent.children.length && /^[\\u2212~$]*[\\d.,]+[M%]?$/.test(parent.textContent)) {
      const range = document.createRange();
      range.selectNodeContents(parent);
      if (range.getClientRects().length > 1) tell("is broken", parent);
    }
    for (const child of parent.children) {
      if (["inline", "none"].includes(getComputedStyle(child).display)) continue;
      const a = child.getBoundingClientRect();
      if (a.left < outer.left - 1 || a.right > outer.right + 1 || a.bottom > outer.bottom + 1)
        tell("sticks out", child);
      if (earlier.some(b => reaches(a, b) && reaches(b, a))) tell("overlaps", child);
      earlier.push(a);
    }
  }
  return faults.slice(0, 5);
})()"""
# Name and fate of the nodes of one side that are large enough to see, and in their half of the page.
NODES = """[...document.querySelectorAll(".%s .node")].filter(node => {
  const box = node.getBoundingClientRect();
  const isOnItsSide = (box.right <= innerWidth / 2) === Boolean(node.closest(".before"));
  return box.width >= 8 && box.height >= 8 && isOnItsSide;
}).map(node => `${node.dataset.name} ${node.classList[1]}`)"""
# WCAG's ratio for the least legible text.
CONTRAST = """(() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true}), known = new Map();
  const light = colour => {
    if (!known.has(colour)) {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, 1, 1);
      const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(c => ((c / 255 + 0.055) / 1.055) ** 2.4);
      known.set(colour, 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05);
    }
    return known.get(colour);
  };
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const texts = [...document.querySelectorAll("body :not(script)")].filter(element => element.textContent);
  return Math.min(...texts.map(element => {
    const ratio = light(getComputedStyle(element).color) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
})()"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def text_of(browser, selector):
    return " ".join(browser.evaluate(f"document.querySelector('{selector}').textContent").split())


def assert_shows_each_node(browser, reply):
    before, after = ({node.name for node in nodes} for nodes in (reply.nodes, reply.nodes_after))
    fates = (
        dict.fromkeys(before, "goes") | dict.fromkeys(after, "new") | dict.fromkeys(before & after, "stays")
    )
    fates |= {held.node: "held" for held in reply.blocked}
    for side, names in (("before", before), ("after", after)):
        assert sorted(browser.evaluate(NODES % side)) == sorted(f"{name} {fates[name]}" for name in names)


@pytest.mark.parametrize("count", [10, 2000])
@pytest.mark.parametrize("page", PAGES)
def test_each_node_is_drawn_and_nothing_overflows_or_overlaps(browser, page, count):
    make, render = PAGES[page]
    browser.open(render(reply := make(count)))
    for width in (360, 700, 1440):
        browser.look(width)
        assert browser.evaluate(FAULTS) == [], width
        assert_shows_each_node(browser, reply)
    assert browser.complaints == []


@pytest.mark.parametrize("count", [10, 50], ids=["cards", "tiles"])
@pytest.mark.parametrize("page", PAGES)
def test_names_stay_text_however_long(browser, page, count):
    make, render = PAGES[page]
    tags = "[...document.querySelectorAll('*')].map(e => e.tagName + e.getAttributeNames()).sort()"
    browser.look(360)
    browser.open(render(make(count)))
    plain = browser.evaluate(tags)
    browser.open(render(reply := make(count, lambda text: text + MARKUP + "w" * 150)))
    assert browser.evaluate(tags) == plain
    assert reply.warnings[0] == text_of(browser, ".warning")
    assert_shows_each_node(browser, reply)
    assert (browser.evaluate(FAULTS), browser.complaints) == ([], [])


@pytest.mark.parametrize("page", PAGES)
def test_text_is_legible_in_light_and_in_dark(browser, page):
    make, render = PAGES[page]
    browser.open(render(make(10)))
    backgrounds = set()
    for scheme in ("light", "dark"):
        browser.look(1280, scheme)
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert browser.evaluate(CONTRAST) >= 4.5, scheme
    assert len(backgrounds) == 2


def test_a_node_can_be_found_and_a_tile_tells_more_when_clicked(browser):
    browser.open(savings_page.render_page(savings_reply(50)))
    found = browser.evaluate("""
      Object.assign(document.querySelector("input"), {value: "0-0-30."}).dispatchEvent(new Event("input"));
      document.querySelector(".node:not(.dim)").click();
      [...document.querySelectorAll(".node:not(.dim)")].map(node => node.dataset.name)""")
    assert found == ["ip-10-0-0-30.ec2.internal"] * 2
    told = text_of(browser, "output:not([hidden])")
    assert told.startswith("ip-10-0-0-30.ec2.internal: held m7i.") and "do-not-disrupt" in told


@pytest.mark.parametrize(
    ("reply", "selector", "text"),
    [
        (pb.SavingsResponse(), "h1", "There is no Node, so there is nothing to save"),
        (
            pb.SavingsResponse(nodes=[{"name": "unpriced"}], nodes_after=[{"name": "unpriced"}]),
            "h1",
            "No step would save enough",
        ),
        (
            pb.SavingsResponse(nodes=[{}], current_per_hour=4, after_per_hour=3),
            "h1",
            "This cluster could cost $730 a month less, a saving of 25%",
        ),
        (
            pb.SavingsResponse(nodes_after=[{}], after_per_hour=1),
            "h1",
            "This cluster would cost $730 a month more after these steps",
        ),
        (pb.DiffResponse(), "h1", "This change drifts no node and leaves the bill as it is"),
        (
            pb.DiffResponse(instances=[{}, {}], stranded=[{}], after_per_hour=2000),
            "h1",
            "This change strands 1 pod, drifts 2 nodes and costs $1.46M a month more",
        ),
        (
            pb.DiffResponse(rolls=[{"nodes": 1, "minutes": 5}, {"minutes": 1535}]),
            "dl > :last-child dd",
            "1 d 1 h 35 min",
        ),
        (pb.DiffResponse(rolls=[{"minutes": 5}, {"never": True}]), "dl > :last-child dd", "For ever"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_headlines(browser, reply, selector, text):
    browser.open((diff_page if isinstance(reply, pb.DiffResponse) else savings_page).render_page(reply))
    assert (text_of(browser, selector), browser.complaints) == (text, [])


def test_the_command_draws_the_example_cluster(browser):
    result = tenon("savings", "--sandbox", "-f", ROOT / "examples/cluster", "-o", "html")
    browser.open(result.stdout)
    browser.look(1280)
    assert "a month less" in text_of(browser, "h1")
    assert len(browser.evaluate(NODES % "before")) == (
        ROOT / "examples/cluster/nodes.yaml"
    ).read_text().count("kind: Node\n")
    assert (browser.evaluate(FAULTS), browser.complaints) == ([], [])


def test_the_command_draws_a_move_to_graviton(browser, tmp_path):
    example, edited = ROOT / "examples/cluster", tmp_path / "pool.yaml"
    edited.write_text((example / "pool.yaml").read_text().replace("[amd64]", "[arm64]"))
    browser.open(tenon("diff", "--sandbox", "--dump", example, "-f", edited, "-o", "html").stdout)
    browser.look(1280)
    drawn = browser.evaluate(NODES % "before")
    assert f"drifts {len(drawn)} nodes" in text_of(browser, "h1")
    assert {node.split()[1] for node in drawn} == {"goes", "held"}
    assert (browser.evaluate(FAULTS), browser.complaints) == ([], [])


def test_the_checks_see_what_they_look_for(browser):
    browser.look(360)
    browser.open("""<!DOCTYPE html><img src="a.png"><script>missing()</script><p style="width:400px">a</p>
      <p style="margin-top:-30px;color:#eee;background:#fff">b</p>
      <p style="width:9px;overflow-wrap:anywhere">$1,234</p>""")
    faults = {fault.partition(":")[0] for fault in browser.evaluate(FAULTS)}
    assert faults == {"the page scrolls sideways", "overflows", "sticks out", "overlaps", "is broken"}
    complaints = browser.complaints
    assert any(str(found).endswith("/a.png") for found in complaints)
    assert "missing is not defined" in str(complaints)
