package pserver

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/observe/meter"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/transport/rpc"
)

func TestACheckpointRestsOnlyAfterLargeWritesAmidTraining(t *testing.T) {
	for _, c := range []struct{ size, traffic, rests int }{{pacedFrom, pacedFrom, 2}, {pacedFrom, 100, 0}, {pacedFrom - 1, pacedFrom, 0}} {
		received, rests := 0, 0
		rest := func(context.Context, time.Duration) { rests++ }
		store := pacedStore{&storagetest.Memory{}, func() int64 { return int64(received) }, rest}
		err := store.Put(t.Context(), "file", func(w io.Writer) (err error) {
			for i := 0; i < 2 && err == nil; i++ {
				received += c.traffic
				_, err = w.Write(make([]byte, c.size))
			}
			return err
		})
		if err != nil || rests != c.rests {
			t.Errorf("%+v: %d rests, %v", c, rests, err)
		}
	}
}

func TestAHurriedServerDoesNotRest(t *testing.T) {
	s := &server{}
	s.config.Network = &rpc.Network{Meter: new(meter.Meter)}
	s.proof.Store(&records.Proof{})
	s.hurried.Store(true)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s.open(t.TempDir()).(pacedStore).rest(ctx, time.Hour)
	if ctx.Err() != nil {
		t.Fatal("it rested")
	}
}
