// Package shardtest drives shards without a network. It cuts reads and writes
// into frames in the plainest way, and shares no code with the real client.
package shardtest
