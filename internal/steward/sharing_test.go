package steward_test

import (
	"errors"
	"testing"

	"github.com/muster/muster/internal/folder"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/shard/shardtest"
	"github.com/muster/muster/internal/steward"
	"github.com/muster/muster/internal/storage/storagetest"
	"github.com/muster/muster/internal/testkit"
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
		f, err := folder.Claim(t.Context(), store, &pb.Job{Id: 1})
		testkit.NoError(t, err)
		cluster := shardtest.NewCluster(1, store)
		if apart, err := (steward.Sharing{Folder: f, Send: cluster.Each}).Check(t.Context(), []int{0}); len(apart) > 0 || !errors.Is(err, want) {
			t.Errorf("got %v and %v, want %v", apart, err, want)
		}
	}
}
