package recovery_test

import (
	"errors"
	"testing"

	"github.com/muster/muster/internal/coord/records"
	"github.com/muster/muster/internal/coord/recovery"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/pserver/shard/shardtest"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/testing/testkit"
)

func TestAnOutageIsNotBlamedOnAServer(t *testing.T) {
	// The first write is the server's, and the second the coordinator's own.
	for failures, want := range []error{nil, nil, storagetest.ErrInjected} {
		store := storagetest.Faulty{Store: &storagetest.Memory{}, Plan: func(op storagetest.Op) storagetest.Fault {
			if op.Kind == "Put" && failures > 0 {
				failures--
				return storagetest.Refuse
			}
			return storagetest.None
		}}
		f, err := records.Claim(t.Context(), store, &pb.Job{Id: 1})
		testkit.NoError(t, err)
		cluster := shardtest.NewCluster(1, store)
		if apart, err := (recovery.Sharing{Folder: f, Send: cluster.Each}).Check(t.Context(), []int{0}); len(apart) > 0 ||
			!errors.Is(err, want) {
			t.Errorf("got %v and %v, want %v", apart, err, want)
		}
	}
}
