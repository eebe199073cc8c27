// Package assess has the statistics of evaluating a saved model: samples of bounded size, intervals, permutations, the ranges that
// a column is sliced into, and curves.
package assess
