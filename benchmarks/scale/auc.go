package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// auc scores one prediction for each row. Both trainers are judged by it.
func auc(rows rowSet, predictions []string) (figure, error) {
	if len(predictions) != rows.count {
		return 0, fmt.Errorf("%d rows got %d predictions", rows.count, len(predictions))
	}
	var labels []bool
	rows.each(func(r *row) { labels = append(labels, r.clicked) })
	scores := map[bool][]float64{}
	for i, text := range predictions {
		score, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err != nil {
			return 0, fmt.Errorf("prediction %d: %w", i+1, err)
		}
		scores[labels[i]] = append(scores[labels[i]], score)
	}
	return figure(orderedShare(scores[true], scores[false])), nil
}

// orderedShare is the share of pairs in which the positive scores higher. A tie counts half.
func orderedShare(positives, negatives []float64) float64 {
	slices.Sort(positives)
	slices.Sort(negatives)
	var below, notAbove, halves int
	for _, score := range positives {
		for below < len(negatives) && negatives[below] < score {
			below++
		}
		for notAbove < len(negatives) && negatives[notAbove] <= score {
			notAbove++
		}
		halves += below + notAbove
	}
	return float64(halves) / 2 / float64(len(positives)) / float64(len(negatives))
}
