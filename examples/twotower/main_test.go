package main

import (
	"testing"

	"github.com/muster/muster/internal/testing/testkit"
	"github.com/muster/muster/job"
)

func TestRetrievesEachUsersGenre(t *testing.T) {
	// The race detector gets too few rows to learn from.
	ratingRows = testkit.Size(ratingRows, 1000)
	config := job.Defaults()
	config.Out, config.Cluster.Workers = t.TempDir(), 2
	if err := job.InProcess(t.Context(), config, program); err != nil {
		t.Fatal(err)
	}
	const count = 10
	asked, hits := testkit.Size(50, 2), 0
	for user := range asked {
		best, err := recommend(t.Context(), config.Out, user, count)
		if err != nil {
			t.Fatal(err)
		}
		for _, film := range best {
			if film%genres == user%genres {
				hits++
			}
		}
	}
	// Chance would hit one in five.
	if hits < testkit.Size(asked*count*9/10, 0) {
		t.Errorf("%d of %d recommendations are of the user's genre", hits, asked*count)
	}
}
