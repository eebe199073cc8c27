package coord

import "time"

// Finished closures are trimmed from the servers' ledgers every trimEvery. With many servers the
// interval grows, so that it is at least trimGap for each server. Revocations are sent at once.
const trimEvery, trimGap = 100 * time.Millisecond, 5 * time.Millisecond

func (c *Coordinator) keepTidy() {
	ticker := time.NewTicker(max(trimEvery, trimGap*time.Duration(c.config.Servers)))
	defer ticker.Stop()
	for {
		select {
		case <-c.tidy:
		case <-ticker.C:
		case <-c.ctx.Done():
			return
		}
		c.flush()
	}
}

// flush returns when the servers know all that the scheduler had to tell them.
func (c *Coordinator) flush() {
	c.tidying.Lock()
	defer c.tidying.Unlock()
	c.mu.Lock()
	tidy, number := c.sched.Tidy()
	c.mu.Unlock()
	if tidy == nil {
		return
	}
	// It fails only if parameters are lost, or the servers have a newer generation. Either way no push of these closures will count.
	_ = c.manager.Tidy(c.ctx, tidy)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sched.Tidied(number)
}
