"""Uses the pages of --report as a reader would, in a headless Chromium. scripts/test-pages runs it."""

import csv
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

HOSTILE_NAMES = [
    "</script><b>",
    "=1+1",
    "<img src=x onerror=alert(1)>",
    "<!--<script>",
    'a\u2028"b"\\',
    "__proto__",
]

# The share of a canvas's pixels that have the colour of one of the style's variables.
SHARE_OF_COLOR = """
const [canvas, name] = arguments;
const color = getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
const wanted = [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
copy.drawImage(canvas, 0, 0);
const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
let count = 0;
for (let at = 0; at < data.length; at += 4) {
    count += data[at + 3] > 100 && wanted.every((level, i) => Math.abs(data[at + i] - level) <= 3);
}
return 4 * count / data.length;
"""


def chain_trace(names):
    """Each op needs the result of the one before, and a backward pass needs them all again."""
    count = len(names)
    forward = [
        {"name": name, "seconds": 1, "reads": [i - 1][:i], "writes": [i]} for i, name in enumerate(names)
    ]
    backward = [{"name": "back", "seconds": 1, "reads": [count - 1, i]} for i in reversed(range(count))]
    return {
        "format": "trainrt-trace",
        "version": 1,
        "name": names[0],
        "link": {"out_bytes_per_s": 400, "in_bytes_per_s": 400},
        "tensors": [{"name": name, "bytes": 1024, "kind": "activation"} for name in names],
        "ops": forward + backward,
    }


class Pages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        options = webdriver.ChromeOptions()
        for argument in ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]:
            options.add_argument(argument)
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
        options.add_argument("--window-size=1320,1500")
        options.add_argument("--force-prefers-reduced-motion")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        cls.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        cls.addClassCleanup(cls.browser.quit)

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def tearDown(self):
        self.assertEqual(self.browser.get_log("browser"), [])
        messages = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        urls = {m["params"]["request"]["url"] for m in messages if m["method"] == "Network.requestWillBeSent"}
        self.assertEqual(urls - {"data:,"}, {(self.folder / "page.html").as_uri()})

    def show(self, command):
        """Opens the command's page, and returns its summary."""
        arguments = [os.environ["TRAINRT"], *command.split(), "--report", "page.html", "--json"]
        environment = {**os.environ, "XDG_CACHE_HOME": str(self.folder)}
        run = subprocess.run(
            arguments, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        self.assertEqual(run.returncode, 0, run.stderr)
        self.browser.get("about:blank")
        self.browser.get_log("performance")
        self.prefer("light")
        self.browser.get((self.folder / "page.html").as_uri())
        self.settle()
        return json.loads(run.stdout.splitlines()[-1])

    def show_trace(self, trace, flags=""):
        (self.folder / "trace.json").write_text(json.dumps(trace))
        return self.show(f"plan --trace trace.json {flags}")

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def settle(self):
        self.browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.browser.execute_script(script, selector)

    def share(self, chart, color):
        self.settle()
        return self.browser.execute_script(SHARE_OF_COLOR, self.one(f"#{chart} canvas"), color)

    def view(self, chart):
        self.settle()
        return [float(end) for end in self.one(f"#{chart} .chart").get_attribute("data-view").split()]

    def point_at(self, selector, x=0, y=0):
        target = self.one(selector)
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
        self.settle()
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(target, x, y)

    def tooltip_at(self, selector, x=0, y=0):
        self.point_at(selector, x, y).perform()
        return self.one(".tooltip").text

    def photograph(self, name):
        if os.environ.get("SCREENSHOTS"):
            self.browser.execute_script("scrollTo(0, 0)")
            self.browser.save_screenshot(str(Path(os.environ["SCREENSHOTS"]) / f"{name}.png"))

    def test_a_cnn_is_drawn_in_both_themes(self):
        self.show(
            "plan --model resnet18 --machine v100 --batch 64 --budget 45% --effort low --compare swap,chen"
        )
        self.assertEqual(self.one("h1").text, "resnet18 on v100")
        self.assertEqual(self.one(".badge").text, "Estimated times")
        self.assertEqual(self.texts("#policies .key"), ["swap", "chen", "this plan"])
        drawn = [("memory", "activation"), ("memory", "gradient"), ("arena", "keep"), ("arena", "swap")]
        drawn += [("arena", "recompute"), ("queues", "backward"), ("queues", "stall"), ("queues", "swap")]
        drawn += [("policies", "series-1"), ("roofline", "series-1")]
        backgrounds = set()
        for scheme in ["light", "dark"]:
            self.prefer(scheme)
            self.settle()
            for chart, color in drawn:
                self.assertGreater(self.share(chart, color), 0.0005, (scheme, chart, color))
            backgrounds.add(self.one("body").value_of_css_property("background-color"))
            self.photograph(f"cnn-{scheme}")
        self.assertEqual(len(backgrounds), 2)
        self.one("#theme").click()
        self.assertEqual(self.one("html").get_attribute("data-theme"), "light")
        self.one("#policies .key:nth-child(2)").click()
        self.assertEqual(self.share("policies", "series-1"), 0)

    def test_ten_thousand_ops_can_be_zoomed_hovered_and_searched(self):
        job = "--model llama-7b --machine rtx4090 --batch 4 --seq 2048 --slice-limit 64MiB --effort low"
        summary = self.show(f"plan {job} --compare on-demand --save-ops ops.csv")
        self.assertGreater(len((self.folder / "ops.csv").read_text().splitlines()), 10_000)
        self.photograph("llm")
        whole = self.view("memory")
        self.assertAlmostEqual(whole[1], summary["predicted_step_seconds"], places=6)
        self.assertIn("weights", self.tooltip_at("#memory .chart"))
        self.assertIn("address", self.tooltip_at("#arena .chart", y=110))
        self.assertIn("takes", self.tooltip_at("#queues .chart", y=-38))

        self.point_at("#memory .chart").click_and_hold().move_by_offset(100, 0).release().perform()
        start, end = self.view("queues")
        self.assertTrue(0.4 * whole[1] < start < end < 0.6 * whole[1])
        self.assertEqual(self.view("arena"), [start, end])
        self.one("#memory .chart").send_keys(Keys.ARROW_RIGHT)
        self.assertGreater(self.view("arena")[0], start)
        self.point_at("#queues .chart").double_click().perform()
        self.assertEqual(self.view("memory"), whole)

        planned = self.share("memory", "parameter")
        self.one("#memory .switcher button:last-child").click()
        self.assertLess(self.share("memory", "parameter"), planned)

        self.one("#tensors input").send_keys("layers.7.*q_proj optimizer")
        names = self.texts("#tensors td:first-child")
        self.assertEqual(names, [f"layers.7.self_attn.q_proj.weight.exp_avg{end}" for end in ["", "_sq"]])
        self.one("#tensors th:first-child button").click()
        self.one("#tensors th:first-child button").click()
        self.assertEqual(self.texts("#tensors td:first-child"), names[::-1])
        self.one("#tensors input").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE)
        Select(self.one("#tensors .chooser:nth-of-type(2) select")).select_by_visible_text("swap")
        self.assertTrue(all("host" in text or "swapped" in text for text in self.texts("#tensors td.prose")))
        unmarked = self.share("arena", "text")
        self.one("#tensors tbody tr").click()
        self.assertGreater(self.share("arena", "text"), unmarked)

    def test_a_plan_of_three_tiers_shows_the_disk(self):
        trace = chain_trace([f"t{index}" for index in range(12)])
        trace["link"] |= {"disk_read_bytes_per_s": 100, "disk_write_bytes_per_s": 100}
        self.show_trace(trace, "--budget 4096 --host-budget 4096 --policy swap")
        self.assertIn("On the disk", " ".join(self.texts(".tile")))
        self.assertIn("Limited by the disk", self.one("#time .note").text)
        self.assertGreater(self.share("queues", "write"), 0)
        self.assertIn("disk", self.texts("#tensors td"))

    def test_names_stay_text(self):
        self.show_trace(chain_trace(HOSTILE_NAMES), "--budget 4096 --save-tensors tensors.csv")
        self.assertEqual(self.one("h1").text, HOSTILE_NAMES[0])
        self.assertEqual(self.texts("#tensors td:first-child"), HOSTILE_NAMES)
        self.assertIn(HOSTILE_NAMES[0], self.tooltip_at("#queues .chart", x=-520, y=-38))
        self.assertEqual(len(self.texts("script")), 2)
        self.assertEqual(self.texts("img, td b, h1 b, .tooltip b"), [])
        self.one("#tensors input").send_keys("=1+1")
        self.assertEqual(self.texts("#tensors td:first-child"), ["=1+1"])
        with (self.folder / "tensors.csv").open(newline="") as file:
            names = [row["name"] for row in csv.DictReader(file)]
        self.assertEqual(names, [name.replace("=1", "'=1") for name in HOSTILE_NAMES])

    def test_an_empty_trace_has_a_page(self):
        self.show_trace({"format": "trainrt-trace", "version": 1, "tensors": [], "ops": []})
        self.assertIn("No tensor matches", self.one("#tensors").text)
        self.assertNotRegex(self.one("main").text, "NaN|undefined|null|Infinity")

    def test_a_run_shows_its_loss_and_its_measured_times(self):
        model = "--model gpt2 --set layers=2 --set width=64 --set heads=2 --set vocab=256 --seq 32"
        summary = self.show(f"train {model} --device cpu --steps 8 --budget 40% --effort low --compare auto")
        self.photograph("run")
        self.assertEqual(self.one(".badge").text, "Measured on this device")
        self.assertAlmostEqual(
            float(self.one("#loss .note").text.split()[-1][:-1]), summary["loss"], places=3
        )
        for chart, color in [("loss", "series-0"), ("step-times", "series-1"), ("op-times", "series-2")]:
            self.assertGreater(self.share(chart, color), 0, chart)
        self.assertGreater(self.share("measured", "backward"), 0)
        self.assertNotRegex(self.one("main").text, "NaN|undefined|null|Infinity")

    def test_this_machine_is_measured_once(self):
        job = "plan --model mlp --machine this --device cpu --threads 1 --compare none"
        first = self.show(job)
        self.assertEqual(len(list(self.folder.glob("trainrt/machine-*.json"))), 1)
        self.assertEqual(self.show(job), first)
        self.assertEqual(self.one(".badge").text, "Estimated times")
        self.assertIn("the machine's peak", self.one("#roofline").text)

    def test_a_family_has_heat_maps(self):
        self.show("sweep --family fc --machine v100 --set layers=4..16 --csv points.csv")
        self.photograph("family")
        self.assertEqual(self.texts(".card h2")[:2], ["FLOP utilisation", "Memory needed"])
        with (self.folder / "points.csv").open(newline="") as file:
            shares = [float(row["flop_utilization"]) for row in csv.DictReader(file)]
        shown = [float(text.strip("<% ")) / 100 for text in self.texts("#heat-0 td")]
        self.assertEqual(len(shown), 3 * 9)
        self.assertLess(max(abs(a - b) for a, b in zip(shown, shares)), 0.0051)
        self.assertIn("layers 4, width 32", self.tooltip_at("#heat-1 td"))
        Select(self.one("#lines select")).select_by_visible_text("Energy a sample")
        self.assertEqual(self.one("#lines h2").text, "Energy a sample by width")
        self.assertGreater(self.share("lines", "series-2"), 0)

    def test_a_sweep_marks_what_does_not_fit(self):
        self.show("sweep --model mlp --machine p100 --effort low --budget 100%,50% --policy swap,recompute")
        self.assertEqual(self.one("#lines h2").text, "Slowdown by budget")
        self.assertEqual(self.texts("#heat-0 td").count("✕"), 1)
        self.assertIn("too small", self.tooltip_at("#heat-0 td.empty"))


if __name__ == "__main__":
    unittest.main()
