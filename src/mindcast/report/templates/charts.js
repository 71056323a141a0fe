// Charts are drawn one after another, closed sections included, so that printing finds them ready.
async function drawCharts() {
  for (const container of document.querySelectorAll(".chart")) {
    await vegaEmbed(container, JSON.parse(container.firstElementChild.textContent), {
      renderer: "svg",
      actions: { export: true, source: false, compiled: false, editor: false },
      downloadFileName: container.dataset.name,
      scaleFactor: { png: 4, svg: 1 },
    });
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = "all";
}
drawCharts();

addEventListener("beforeprint", () => {
  const closedSections = [...document.querySelectorAll("details.section:not([open])")];
  closedSections.forEach((section) => (section.open = true));
  const closeSections = () => closedSections.forEach((section) => (section.open = false));
  addEventListener("afterprint", closeSections, { once: true });
});
