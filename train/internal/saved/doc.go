// Package saved writes and opens a model's folder, which docs/model-format.md specifies.
package saved
