package inorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// counting returns a take that gives the numbers below end, and counts its calls.
func counting(calls *atomic.Int64, end int) func(context.Context, *int) error {
	return func(_ context.Context, item *int) error {
		*item = int(calls.Add(1)) - 1
		if *item == end {
			return io.EOF
		}
		return nil
	}
}

func TestItemsComeInOrderThoughLaterOnesAreReadyFirst(t *testing.T) {
	const workers, count = 2, 1000
	var calls atomic.Int64
	oddDone := make([]chan struct{}, count/2)
	for i := range oddDone {
		oddDone[i] = make(chan struct{})
	}
	q := Start(t.Context(), workers, counting(&calls, count), func(_ int, item *int) error {
		if *item%2 == 0 {
			<-oddDone[*item/2]
		} else {
			close(oddDone[*item/2])
		}
		return nil
	})
	defer q.Close()
	for want := range count {
		item, err := q.Next()
		if err != nil || *item != want {
			t.Fatalf("item %d: got %v and %v", want, item, err)
		}
		if ahead := int(calls.Load()) - want; ahead > 2*workers+2 {
			t.Fatalf("%d items are held", ahead)
		}
	}
	for range 2 {
		if _, err := q.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last item: got %v", err)
		}
	}
}

func TestAnErrorComesAfterTheItemsBeforeIt(t *testing.T) {
	failure := errors.New("failure")
	q := Start(t.Context(), 4, counting(new(atomic.Int64), 7), func(_ int, item *int) error {
		if *item == 5 {
			return failure
		}
		return nil
	})
	defer q.Close()
	for i := range 7 {
		if _, err := q.Next(); (i >= 5) != errors.Is(err, failure) {
			t.Fatalf("item %d: got %v", i, err)
		}
	}
}

func TestCloseEndsATakeThatWaits(t *testing.T) {
	waiting := make(chan struct{})
	q := Start(t.Context(), 3, func(ctx context.Context, _ *int) error {
		close(waiting)
		<-ctx.Done()
		return ctx.Err()
	}, func(int, *int) error { return errors.New("there is no item") })
	<-waiting
	q.Close()
}

func TestAPanicReachesTheCaller(t *testing.T) {
	q := Start(t.Context(), 2, func(context.Context, *int) error { return nil }, func(int, *int) error { panic("no such layer") })
	defer q.Close()
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "no such layer") {
			t.Errorf("the caller recovered %s", got)
		}
	}()
	_, _ = q.Next()
}
