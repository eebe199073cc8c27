package main

import (
	"context"
	"flag"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/integration/internal/script"
	"github.com/muster/muster/job"
)

var profiles = flag.Bool("profiles", false, "have the script's scheduling profiles, and the defaults of the other live keys")

func addProfiles(ctx context.Context) error {
	if !*profiles {
		return nil
	}
	coordinator.RegisterScorer("zone-b", func(c coordinator.Candidate) (float64, bool) { return 1, c.Labels["zone"] == "b" })
	coordinator.RegisterScorer("panics", func(coordinator.Candidate) (float64, bool) { panic("the scorer lost its head") })
	config := job.Defaults()
	config.Scheduling.Profiles = map[string]coordinator.Profile{
		script.ZoneA:       {Labels: map[string]string{"zone": "a"}},
		script.ScoredZoneB: {Scorer: "zone-b"},
		script.Panicking:   {Scorer: "panics"},
	}
	return job.Reconfigure(ctx, config)
}
