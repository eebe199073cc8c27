package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/muster/muster/internal/storage"
)

// Each generation writes a file of its own, and the file of the highest generation is the job's history. So whatever a
// fenced coordinator still writes is never read.
const (
	historyFolder  = "history"
	historyFormat  = historyFolder + "/%08d.json"
	historyVersion = 1
)

func historyName(generation uint64) string { return fmt.Sprintf(historyFormat, generation) }

// Load reads a job's history, which is empty if none has been stored.
func Load(ctx context.Context, store storage.Store) (History, error) {
	h, _, err := loadBefore(ctx, store, math.MaxUint64)
	return h.clone(), err
}

// loadBefore reads the latest history of the generations before the one given, and lists all of their files.
func loadBefore(ctx context.Context, store storage.Store, generation uint64) (h History, older []string, err error) {
	doubling := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMultiplier(2))
	pace := backoff.WithMaxRetries(doubling, 5)
	// The listing is retried with the read, because a coordinator may delete a file between the two.
	err = backoff.Retry(func() error {
		names, err := store.List(ctx, historyFolder)
		latest := ""
		older = nil
		for _, name := range names {
			var number uint64
			// Drafts that a crash has left match too.
			if _, err := fmt.Sscanf(name, historyFormat, &number); err == nil && number < generation {
				older = append(older, name)
				if name == historyName(number) {
					latest = name
				}
			}
		}
		if err != nil || latest == "" {
			return err
		}
		data, err := storage.Read(ctx, store, latest)
		if err != nil {
			return err
		}
		if h, err = decode(latest, data); err != nil {
			return backoff.Permanent(unusable{err})
		}
		return nil
	}, backoff.WithContext(pace, ctx))
	if err != nil {
		return History{}, nil, err
	}
	return h, older, nil
}

// unusable is the error of a file that no later read would mend.
type unusable struct{ error }

func decode(name string, data []byte) (h History, err error) {
	err = json.Unmarshal(data, &h)
	switch {
	case h.Version != 0 && h.Version != historyVersion:
		return h, fmt.Errorf("%s has format version %d, and this build reads version %d", name, h.Version, historyVersion)
	case err != nil:
		return h, fmt.Errorf("%s is damaged: %w", name, err)
	case h.Version == 0 || len(h.Series) > maxSeries || !h.Throughput.valid(),
		slices.ContainsFunc(h.Series, func(s Series) bool { return !s.valid() }):
		return h, fmt.Errorf("%s is damaged: it is not a history", name)
	}
	return h, nil
}

// save stores a generation's history, and then deletes the files that are outdated.
func save(ctx context.Context, store storage.Store, generation uint64, h History, outdated []string) error {
	h.Version = historyVersion
	data, err := json.Marshal(h)
	if err == nil {
		err = storage.Write(ctx, store, historyName(generation), append(data, '\n'))
	}
	if err == nil {
		for _, name := range outdated {
			// The next generation tries again.
			_ = store.Delete(ctx, name)
		}
	}
	return err
}
