package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// news generates 100 days of clicks on stories. A story is shown for about three days, to about a hundred readers.
// A click depends on the story's appeal, on the reader's habit, and on the reader's taste for the topic. Habits and tastes drift.
func news() set {
	const rows, readers, topics, rowsPerStory, liveStories = 100_000, 400, 8, 100, 30
	random := rand.New(rand.NewPCG(1, 1))
	// A drifting number keeps a deviation of 1, and has mostly changed after a hundred steps.
	drift := func(x *float64) float64 {
		const kept = 0.99
		*x = kept**x + math.Sqrt(1-kept*kept)*random.NormFloat64()
		return *x
	}
	normals := func(n int) (values []float64) {
		for range n {
			values = append(values, random.NormFloat64())
		}
		return values
	}
	appeals, habits, tastes := normals(rows/rowsPerStory+liveStories), normals(readers), normals(readers*topics)
	s := set{name: "Generated news", header: "label,reader,story,topic,shown_at\n"}
	start := time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
	for row := range rows {
		reader, story := random.IntN(readers), row/rowsPerStory+random.IntN(liveStories)
		topic := story % topics
		logit := appeals[story] + 0.7*drift(&habits[reader]) + 0.7*drift(&tastes[reader*topics+topic]) - 1
		label := 0
		if random.Float64() < 1/(1+math.Exp(-logit)) {
			label = 1
		}
		shown := start.Add(time.Duration(row) * 24 * time.Hour / 1000).Format(time.RFC3339)
		s.lines = append(s.lines, fmt.Sprintf("%d,r%d,%d,t%d,%s\n", label, reader, 5000+story, topic, shown))
	}
	return s
}
