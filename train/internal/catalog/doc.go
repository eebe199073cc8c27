// Package catalog holds what a model keeps of a column's values, and ranks the items among them for users.
//
// A model's tables know a value only by its hash. To recommend an item, or to export its vector, the model also needs the item's text,
// and the side features that its vector is computed from. A [Collector] finds those in the training data, and makes [Values] of them.
package catalog
