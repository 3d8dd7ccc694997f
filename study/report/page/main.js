// Draws the page that the data asks for.

function main() {
    const data = JSON.parse(document.getElementById("data").textContent);
    const draw = data.facts.page === "sweep" ? sweepPage : reportPage;
    const darkness = window.matchMedia("(prefers-color-scheme: dark)");
    darkness.addEventListener("change", () => theme.choose(darkness.matches));
    theme.choose(darkness.matches);
    document.body.append(element("main", draw(data)), tooltip.box);
    window.addEventListener("scroll", () => tooltip.hide(), { passive: true });
}

main();
