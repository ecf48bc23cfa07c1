// Defined by analyzer/web/vendor/chart.umd.min.js.
declare const Chart: typeof import("chart.js").Chart;
