// Package versions is the format of the versions that a job publishes, which docs/model-format.md specifies.
//
// A version is a manifest, which is created last and never replaced, and the files that it lists. It names a full copy of the
// weights, and its own changes since the version before. Its weights are that copy, with the changes of each version after
// Since applied in turn.
//
// A full copy is written while training and publishing go on, so its rows are of different moments. Suppose that one is begun
// after version 7, and is finished before version 10 is cut. Every row that changed meanwhile is among the changes of versions
// 8 to 10, which overwrite it. So version 10 names that copy with a Since of 7, and has the same weights to the bit as version 9
// with the changes of version 10. A reader that keeps up never needs the copy.
package versions
