package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const tableHead = "| Workload | Figure | Muster | Over TCP | Peer | The peer's figure | Times better | Over TCP |\n" +
	"|---|---|---|---|---|---|---|---|\n"

// rows has a row for each figure and each peer that gives it, or one row for a figure that no peer gives.
func (w workload) rows(peers []string, rounds []round) string {
	if len(rounds) == 0 {
		return fmt.Sprintf("| `%s` | failed | | | | | | |\n", w.name)
	}
	var rows strings.Builder
	for _, f := range w.figures {
		ours, overTCP := column(rounds, musterSide, f.key), column(rounds, tcpSide, f.key)
		start := fmt.Sprintf("| `%s` | `%s` | %s | %s |", w.name, f.key, cell(ours), cell(overTCP))
		before := rows.Len()
		for _, peer := range peers {
			theirs := column(rounds, peer, f.key)
			if cell(theirs) != "" {
				fmt.Fprintf(&rows, "%s %s | %s | %s | %s |\n", start, peer, cell(theirs), f.ratio(ours, theirs), f.ratio(overTCP, theirs))
			}
		}
		if rows.Len() == before {
			fmt.Fprintf(&rows, "%s | | | |\n", start)
		}
	}
	return rows.String()
}

// column returns a side's figure in each round, or NaN where it has none.
func column(rounds []round, side, key string) []float64 {
	var values []float64
	for _, r := range rounds {
		value, found := r[side][key]
		if !found {
			value = math.NaN()
		}
		values = append(values, value)
	}
	return values
}

// ratio formats how many times better our figure is, round by round.
func (f figure) ratio(ours, theirs []float64) string {
	var ratios []float64
	for i := range ours {
		switch f.better {
		case higher:
			ratios = append(ratios, ours[i]/theirs[i])
		case lower:
			ratios = append(ratios, theirs[i]/ours[i])
		}
	}
	return cell(ratios)
}

// cell formats a median and its range. It notes if some rounds gave no value, as when an accuracy was never reached.
func cell(all []float64) string {
	values := slices.DeleteFunc(slices.Sorted(slices.Values(all)), math.IsNaN)
	n := len(values)
	if n == 0 {
		return ""
	}
	text := format((values[(n-1)/2] + values[n/2]) / 2)
	if values[0] != values[n-1] {
		text += fmt.Sprintf(" (%s to %s)", format(values[0]), format(values[n-1]))
	}
	if n < len(all) {
		text += fmt.Sprintf(", in %d of %d", n, len(all))
	}
	return text
}

// format keeps three significant digits, or four of a value below 1 such as a score, and groups thousands.
func format(value float64) string {
	digits := 3
	if value < 1 {
		digits = 4
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; rounded >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
