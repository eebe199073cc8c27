package train

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/coordinator"
	"github.com/muster/muster/job"
	"github.com/muster/muster/train/internal/dataset"
	"github.com/muster/muster/train/internal/follow/files"
	"github.com/muster/muster/train/internal/follow/kafka"
	"github.com/muster/muster/train/internal/saved"
)

// mostEarlierJobs bounds how far a line of warm starts is traced back.
const mostEarlierJobs = 64

// earlierData is what the model of a warm start has been trained on. Its field names are stored keys.
type earlierData struct {
	// Known says that the model lies in the folder of its job.
	Known bool
	// Scans has a packed description of the training files of each batch job that has led to the model.
	Scans [][]byte
	// Followed has the paths or the topic of the last job among them that followed a stream.
	Followed []string
}

// passOverEarlier keeps a warm start from training on the earlier job's rows again, or else says that it will.
// What it finds is stored, as the earlier job's folder may be deleted before the stream has been read that far.
func (f *following) passOverEarlier(ctx context.Context) error {
	if f.data.Origin == nil {
		return nil
	}
	kept := coordinator.NewKept[earlierData](f.c, "train/earlier-data")
	earlier, found, err := kept.Load()
	if err != nil {
		return err
	}
	if !found {
		if earlier, err = traceEarlier(ctx, f.data.Origin); err != nil {
			return err
		}
		f.warnOfRepeats(earlier)
		if err := kept.Store(ctx, earlier); err != nil {
			return err
		}
	}
	folder, followsFiles := f.source.(*files.Source)
	if !followsFiles {
		return nil
	}
	for _, packed := range earlier.Scans {
		scan, err := dataset.Unpack[*dataset.Description](packed)
		if err != nil {
			return fmt.Errorf("the stored list of the earlier job's files is damaged: %w", err)
		}
		folder.PassOver(scan)
	}
	return nil
}

// traceEarlier goes back from a model through the jobs that have made it, as far as their folders still hold those models.
func traceEarlier(ctx context.Context, from *origin) (earlier earlierData, err error) {
	for range mostEarlierJobs {
		s, found, err := jobOf(ctx, from)
		if err != nil && (ctx.Err() != nil || mayPass(err)) {
			return earlier, badOrigin(err)
		}
		// A user may be allowed to read a model, and not the rest of its folder.
		if err != nil || !found {
			break
		}
		earlier.Known = true
		if s.Stream != nil {
			earlier.Followed = s.Train.Given
			break
		}
		packed, err := dataset.Pack(s.Train.Found.OnlyFiles())
		if err != nil {
			return earlier, err
		}
		earlier.Scans, from = append(earlier.Scans, packed), s.Origin
		if from == nil {
			break
		}
	}
	return earlier, nil
}

// jobOf returns the state of the job that has written a model, if the model is still in that job's folder.
func jobOf(ctx context.Context, o *origin) (s dataState, found bool, err error) {
	for _, folder := range slices.Compact([]string{o.Dir, strings.TrimSuffix(o.Dir, "/"+saved.Folder)}) {
		s, found, err = coordinator.ReadKept[dataState](ctx, folder, dataStateName)
		if found {
			break
		}
	}
	if err != nil || !found {
		return s, false, err
	}
	if err := s.checkVersion(); err != nil || s.Stream != nil {
		return s, true, err
	}
	m, checksum, err := openOrigin(ctx, o.Dir, 0)
	if err != nil {
		return s, false, err
	}
	defer m.Close()
	err = s.unpack()
	return s, checksum == o.Checksum && s.Train.Found != nil, err
}

// warnOfRepeats tells of a backlog that the earlier model may have learned, where nothing says exactly which rows it has.
func (f *following) warnOfRepeats(earlier earlierData) {
	var status job.Following
	f.source.Describe(&status, nil, nil)
	now := f.Config.followed()
	backlog, remedy := status.LagFiles > 0, "move the files that it has learned out of the folder"
	if f.Config.topic() != nil {
		start := f.Config.Follow.Kafka.Start
		backlog, remedy = start == "" || start == "earliest", "set kafka.start to the time up to which it has learned"
	}
	followedBefore := slices.ContainsFunc(earlier.Followed, func(was string) bool {
		return slices.ContainsFunc(now, func(path string) bool { return sameStream(was, path) })
	})
	dir, stream := f.data.Origin.Dir, strings.Join(f.Config.Data.Train, ", ")
	switch {
	case backlog && followedBefore:
		f.note("warning: the model in %s has learned from following %s, and this job trains again on all that is still there. "+
			"For each row to count once, resume the job that followed it, with its own --out; or %s, and start with a new --out",
			dir, stream, remedy)
	case backlog && !earlier.Known:
		f.note("warning: %s has no record of what its model was trained on, so this job trains on all that is in %s already. "+
			"If the model has seen some of that, give --init-from its job's folder; or %s. Either needs a new --out", dir, stream, remedy)
	}
}

// sameStream reports whether two paths or topics may have rows in common. A topic's brokers may have other names.
func sameStream(a, b string) bool {
	if kafka.Names(a) || kafka.Names(b) {
		return kafka.Names(a) == kafka.Names(b) && a[strings.LastIndexByte(a, '/')+1:] == b[strings.LastIndexByte(b, '/')+1:]
	}
	top := func(path string) string {
		if wildcard := strings.IndexAny(path, "*?["); wildcard >= 0 {
			return path[:wildcard]
		}
		return strings.TrimSuffix(path, "/") + "/"
	}
	return strings.HasPrefix(top(a), top(b)) || strings.HasPrefix(top(b), top(a))
}
