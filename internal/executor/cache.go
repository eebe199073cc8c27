package executor

import (
	"strings"
	"sync"
)

// An entry is charged this much beside its value, so that empty values are bounded too.
const entryBytes = 256

// Cache keeps values within a budget of bytes. The worker's heartbeats tell the coordinator which keys it has.
type Cache struct {
	mu sync.Mutex
	// budget is lower than maxBudget while the machine or the container is short of memory.
	maxBudget, budget, used int64
	entries                 map[string]cached
	// changes holds the keys that were added (true) or dropped (false) since the last heartbeat.
	changes map[string]bool
}

type cached struct {
	value any
	bytes int64
}

func newCache(budget int64) *Cache {
	return &Cache{maxBudget: budget, budget: budget, entries: map[string]cached{}}
}

// Get returns a key's value, or nil.
func (c *Cache) Get(key string) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key].value
}

// Put stores a value, unless it is larger than the budget. It evicts at random, because a pass reads its pieces in a
// cycle, in which evicting the oldest would miss every time.
func (c *Cache) Put(key string, value any, bytes int) {
	entry := cached{value, int64(max(bytes, 0) + len(key) + entryBytes)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry.bytes > c.budget {
		return
	}
	c.drop(key)
	c.trim(c.budget - entry.bytes)
	c.entries[key] = entry
	c.used += entry.bytes
	c.note(key, true)
}

// Hold implements memory.Cache.
func (c *Cache) Hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.budget == c.maxBudget {
		c.budget = c.used
	}
}

// Allow implements memory.Cache.
func (c *Cache) Allow() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.budget = c.maxBudget
}

// Shed implements memory.Cache.
func (c *Cache) Shed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.used
	c.budget = c.used / 2
	c.trim(c.budget)
	return c.used < before
}

func (c *Cache) trim(bytes int64) {
	for victim := range c.entries {
		if c.used <= bytes {
			break
		}
		c.drop(victim)
	}
}

func (c *Cache) drop(key string) {
	if entry, ok := c.entries[key]; ok {
		c.used -= entry.bytes
		delete(c.entries, key)
		c.note(key, false)
	}
}

func (c *Cache) note(key string, present bool) {
	if c.changes == nil {
		c.changes = map[string]bool{}
	}
	c.changes[strings.ToValidUTF8(key, "?")] = present
}

// announceAll marks every key as added, because the coordinator of a new session knows none of them.
func (c *Cache) announceAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes = nil
	for key := range c.entries {
		c.note(key, true)
	}
}

func (c *Cache) takeChanges() map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	changes := c.changes
	c.changes = nil
	return changes
}
