// Package records keeps a job's records: which job this is, its generations,
// the program's state, and the manifests of its checkpoints.
//
// A coordinator can freeze between any check and the write that follows it.
// So each writes only under its own generation's name, and its successor
// records what it adopted. Later writes of the old one are never read.
//
//	records/job                    written once
//	records/claim-GEN              created if absent, to own a generation; it holds a random nonce
//	records/adoption-GEN           what GEN took from earlier generations
//	records/state-GEN              the newest program state of GEN
//	records/map-GEN                the newest map of GEN, if it has changed
//	records/feed-GROUP-ID-GEN-N    entry N of what GEN has added to a feed's journal
//	records/probe-RANDOM           there for a moment, to test the storage
//	checkpoints/GEN-SERIAL/        a file per server, and a manifest written last
//
// Only the latest few generations keep their records. A Folder never changes, so it is safe for concurrent use.
package records
