// A participant's details are built when first opened, which keeps a long list fast.
const payload = JSON.parse(document.getElementById("timelines").textContent);
const { colors } = payload;
const MILLISECONDS_PER_DAY = 86400000;
const BAND_PADDING = 0.15; // in levels; it keeps a range of one level visible
const DARK_CELL_SCORE = 0.7; // above it, a cell needs white text
const ALIGNED_AXIS = { minExtent: 76, maxExtent: 76, labelLimit: 70 }; // aligns stacked charts
const getTimestamp = (dayOffset) => (payload.firstDay + dayOffset) * MILLISECONDS_PER_DAY;
const decodeFixedPoint = (value) => (value < 0 ? null : value / 100);

function createTimeChannel(field, firstDay = 0, lastDay = payload.lastDay) {
  const ticks =
    lastDay - firstDay <= 90
      ? { format: "%e %b", tickCount: { interval: "week", step: 2 } }
      : { format: "%e %b %Y", tickCount: 3 };
  const scale = { type: "utc", domainMin: getTimestamp(firstDay - 1), domainMax: getTimestamp(lastDay + 1) };
  return { field, type: "temporal", title: null, scale, axis: { ...ticks, grid: false } };
}

const createAnswerMark = (settings) => ({ type: "circle", color: colors.answer, opacity: 1, size: 28, ...settings });

function buildTargetChart(row, index) {
  const { horizon, labels, timelines } = payload.targets[index];
  const { answers, forecasts, usualLevel } = timelines[row];
  const [answerDays, answerLevels] = answers;
  const forecastRows = forecasts[0].map((_, day) => {
    const [forecast, low, high] = forecasts.map((series) => decodeFixedPoint(series[day]));
    const band = forecast === null ? {} : { bottom: low - BAND_PADDING, top: high + BAND_PADDING };
    return { date: getTimestamp(day + horizon), forecast, ...band };
  });
  const x = createTimeChannel("date", 0, forecastRows.length - 1 + horizon);
  const createLevelChannel = (field) => ({
    field,
    type: "quantitative",
    title: null,
    scale: { domain: [-0.4, labels.length - 0.6], nice: false },
    axis: { ...ALIGNED_AXIS, values: [...labels.keys()], labelExpr: "labels[datum.value]" },
  });
  const forecastMark = { color: colors.forecast, invalid: "break-paths-show-domains" };
  return {
    height: 170,
    params: [{ name: "labels", value: labels }],
    layer: [
      {
        data: { values: forecastRows },
        mark: { type: "area", opacity: 0.15, interpolate: "step", ...forecastMark },
        encoding: { x, y: createLevelChannel("bottom"), y2: { field: "top" } },
      },
      {
        data: { values: [{ usual: decodeFixedPoint(usualLevel) }] },
        mark: { type: "rule", color: colors.usual, strokeDash: [4, 3] },
        encoding: { y: createLevelChannel("usual") },
      },
      {
        data: { values: forecastRows },
        mark: { type: "line", ...forecastMark },
        encoding: { x, y: createLevelChannel("forecast") },
      },
      {
        data: { values: answerDays.map((day, i) => ({ date: getTimestamp(day), answer: answerLevels[i] })) },
        mark: createAnswerMark(),
        encoding: { x, y: createLevelChannel("answer") },
      },
    ],
  };
}

function buildAlertChart(row, index) {
  const { answers, alertingAnswers } = payload.alerts[row][index];
  const points = [...answers, ...alertingAnswers];
  const days = points.map(([day]) => day);
  const x = createTimeChannel("date", Math.min(0, ...days), Math.max(payload.lastDay, ...days));
  const values = points.map(([, value]) => value);
  // With no more intervals than units on the scale, whole-number answers get whole-number ticks.
  const unitCount = Math.max(0, ...values) - Math.min(0, ...values);
  const tickCount = values.every(Number.isInteger) ? Math.min(Math.max(unitCount, 1), 4) : 4;
  const createLayer = (field, pairs, mark) => ({
    data: { values: pairs.map(([day, value]) => ({ date: getTimestamp(day), [field]: value })) },
    mark,
    encoding: {
      x,
      y: {
        field,
        type: "quantitative",
        title: null,
        scale: { padding: 12, nice: false },
        axis: { ...ALIGNED_AXIS, tickCount },
      },
    },
  });
  const alertMark = createAnswerMark({ type: "point", shape: "diamond", filled: true, color: colors.alert, size: 130 });
  return {
    height: 130,
    layer: [createLayer("answer", answers, createAnswerMark()), createLayer("alert", alertingAnswers, alertMark)],
  };
}

function buildConceptChart(row) {
  const values = payload.conceptScores[row].flatMap((scores, week) =>
    scores.map((score, concept) => ({
      concept: payload.concepts[concept],
      start: getTimestamp(7 * week - 0.5),
      middle: getTimestamp(7 * week + 3),
      end: getTimestamp(7 * week + 6.5),
      score: decodeFixedPoint(score),
      label: score < 0 ? "–" : score,
    })),
  );
  const y = { field: "concept", type: "nominal", sort: null, title: null, axis: ALIGNED_AXIS };
  const scale = { domain: [0, 1], range: ["#eef4f9", colors.forecast], interpolate: "rgb" };
  return {
    height: 18 * payload.concepts.length + 22,
    data: { values },
    layer: [
      {
        mark: { type: "rect", stroke: "white" },
        encoding: {
          x: createTimeChannel("start"),
          x2: { field: "end" },
          y,
          color: { field: "score", type: "quantitative", scale, legend: null },
        },
      },
      {
        mark: { type: "text", fontSize: 10 },
        encoding: {
          x: createTimeChannel("middle"),
          y,
          text: { field: "label", type: "nominal" },
          color: { condition: { test: `datum.score > ${DARK_CELL_SCORE}`, value: "white" }, value: colors.answer },
        },
      },
    ],
  };
}

const chartBuilders = { answers: buildTargetChart, alert: buildAlertChart, concepts: buildConceptChart };

async function drawTimelines({ target: entry }) {
  const template = entry.querySelector(":scope > script");
  if (!template) return;
  template.outerHTML = template.textContent;
  for (const plot of entry.querySelectorAll(".plot")) {
    const chart = chartBuilders[plot.dataset.chart](entry.dataset.row, plot.dataset.index);
    await vegaEmbed(plot, { ...chart, width: "container", config: payload.config }, { mode: "vega-lite", renderer: "svg", actions: false });
  }
}
document.addEventListener("toggle", drawTimelines, true);
