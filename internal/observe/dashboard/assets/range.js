// Which values a chart of losses has room for.

const valuesOf = lines => lines.flatMap(line => line.points.map(([, value]) => value));
const highest = values => values.reduce((a, b) => Math.max(a, b), -Infinity);
const lowest = values => values.reduce((a, b) => Math.min(a, b), Infinity);

// lossCeiling returns the highest loss to show, so that runs which have run away do not flatten the rest.
// It goes by the best quarter of the runs, as most of a sweep's trials may be bad, and allows three times their range.
export function lossCeiling(lines) {
  const groups = [...new Set(lines.map(line => line.group))];
  const peaks = groups.map(group => highest(valuesOf(lines.filter(line => line.group === group)))).sort((a, b) => a - b);
  const low = lowest(valuesOf(lines)), high = peaks[Math.ceil(peaks.length / 4) - 1];
  // A run that has only begun has next to no range.
  const limit = low + 3 * Math.max(high - low, Math.abs(high) / 10);
  return peaks.findLast(peak => peak <= limit) ?? Infinity;
}
