// Package feature decides what each column means and encodes records as [Rows].
//
// A [Learner] samples the training records and produces an [Encoding], which is
// stored with the model. An [Encoder] applies it to the records of one file.
// docs/model-format.md specifies the encoding and the hash exactly.
package feature
