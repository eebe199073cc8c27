package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster/muster/cmd/internal/pipeline"
	"github.com/muster/muster/job"
)

const (
	// candidates is how many items a large request scores for its one user.
	candidates = 500
	// agreement is how far the peer's probabilities may be from Muster's.
	agreement = 1e-4
	// These are the defaults of --rows and --seconds.
	servedRows, servedSeconds = 100_000, 3
	// The stream brings this share of --rows each second.
	dropShare = 0.05
)

// requestSizes are the rows of a request, by the name that their figures have.
var requestSizes = []struct {
	name string
	rows int
}{{"one", 1}, {"many", candidates}}

// serving measures muster serve beside the same model in PyTorch behind kserve's ModelServer. It starts no cluster of its own.
func serving(o options, _ job.Config) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if err := o.measureServing(ctx); err != nil {
		return complain(err, exitFailed)
	}
	return 0
}

func (o options) measureServing(ctx context.Context) error {
	site, err := newServingSite(o)
	if err != nil {
		return err
	}
	defer site.close()
	if err := site.train(ctx); err != nil {
		return err
	}
	// A 99th percentile needs a longer load than a rate does.
	versionDrops := int(math.Ceil(3 * o.Seconds))
	drops, err := site.recordVersions(ctx, len(requestSizes)*versionDrops*o.Repeats)
	if err != nil {
		return err
	}
	finished, err := site.startMuster(ctx, site.path("job"))
	if err != nil {
		return err
	}
	muster := targetOf(finished)
	following, err := site.startMuster(ctx, site.path("following"))
	if err != nil {
		return err
	}
	peer, err := site.startPeer(ctx)
	if err != nil {
		return err
	}
	line, err := o.repeat(func() (figures, error) {
		result := figures{}
		for _, size := range requestSizes {
			samples := site.data.samples(size.rows)
			for _, protocol := range []protocol{restProtocol, grpcProtocol} {
				if err := site.compareServers(ctx, result, size.name+"_"+protocol.name, protocol, samples, muster, peer); err != nil {
					return nil, err
				}
			}
			rate := result[size.name+"_rest_per_s"] / 2
			if err := site.compareTails(ctx, result, size.name, samples, following, rate, drops[:versionDrops]); err != nil {
				return nil, err
			}
			drops = drops[versionDrops:]
		}
		return result, nil
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(line)
}

// compareServers gives Muster and the peer the same requests, an input for each column. The peer then also gets them in
// the form that suits it best, which is four tensors that hold all the columns.
func (s *servingSite) compareServers(
	ctx context.Context, result figures, name string, p protocol, samples []sample, muster, peer *target,
) error {
	ours := load{protocol: p, target: muster, requests: p.encodeAll(samples, sample.named)}
	want, err := ours.probabilities(ctx)
	if err != nil {
		return err
	}
	if err := ours.measure(ctx, s.phase, result, name); err != nil || peer == nil {
		return err
	}
	for _, form := range []struct {
		name   string
		inputs func(sample) []input
	}{{"_peer", sample.named}, {"_packed_peer", sample.packed}} {
		theirs := load{protocol: p, target: peer, requests: p.encodeAll(samples, form.inputs)}
		got, err := theirs.probabilities(ctx)
		if err != nil {
			return err
		}
		if err := checkAgreement(got, want); err != nil {
			return err
		}
		if err := theirs.measure(ctx, s.phase, result, name+form.name); err != nil {
			return err
		}
		result[name+"_over"+form.name] = result[name+"_per_s"] / result[name+form.name+"_per_s"]
	}
	return nil
}

func checkAgreement(got, want []float64) error {
	if len(got) != len(want) || len(want) == 0 {
		return fmt.Errorf("the peer has given %d probabilities, and Muster %d", len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= agreement) {
			return fmt.Errorf("the peer has given the probability %g where Muster gave %g, so it is not the same model", got[i], want[i])
		}
	}
	return nil
}

// compareTails sends requests at a steady rate, first to a version that stays, and then while a drop's versions appear each second.
func (s *servingSite) compareTails(
	ctx context.Context, result figures, name string, samples []sample, server *pipeline.Server, rate float64, drops []drop,
) error {
	steady := load{protocol: restProtocol, target: targetOf(server), requests: restProtocol.encodeAll(samples, sample.named), rate: rate}
	length := time.Duration(len(drops)) * time.Second
	still, err := steady.run(ctx, length)
	if err != nil {
		return err
	}
	published := make(chan error, 1)
	go func() { published <- s.replay(ctx, drops, server) }()
	changing, err := steady.run(ctx, length)
	if err := cmp.Or(<-published, err); err != nil {
		return err
	}
	result[name+"_steady_per_s"] = rate
	result[name+"_still_p99_ms"] = percentile(still, 99)
	result[name+"_changing_p99_ms"] = percentile(changing, 99)
	result[name+"_changing_over_still"] = result[name+"_changing_p99_ms"] / result[name+"_still_p99_ms"]
	return nil
}
