package coord

import "time"

// Finished closures are trimmed from the servers' ledgers every trimEvery. With many servers the
// interval grows, so that it is at least trimGap for each server. Revocations are sent at once.
const trimEvery, trimGap = 100 * time.Millisecond, 5 * time.Millisecond

func (h *Hub) keepTidy() {
	ticker := time.NewTicker(max(trimEvery, trimGap*time.Duration(h.config.Servers)))
	defer ticker.Stop()
	for {
		select {
		case <-h.tidy:
		case <-ticker.C:
		case <-h.ctx.Done():
			return
		}
		h.flush()
	}
}

// flush returns when the servers know all that the scheduler had to tell them.
func (h *Hub) flush() {
	h.tidying.Lock()
	defer h.tidying.Unlock()
	h.mu.Lock()
	tidy, number := h.sched.Tidy()
	h.mu.Unlock()
	if tidy == nil {
		return
	}
	// It fails only if parameters are lost, or the servers have a newer generation. Either way no push of these closures will count.
	_ = h.steward.Tidy(h.ctx, tidy)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sched.Tidied(number)
}
