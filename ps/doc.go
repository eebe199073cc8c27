// Package ps gives closures the variables that the parameter servers hold:
// embedding tables, dense variables and exact counters.
//
// A [Table], [Dense] or [Counter] is a small handle. The program gets it from
// the coordinator and passes it to closures in their arguments. Closures and
// the program can both read, with the context that they were given. Only
// closures can write.
//
// # What a closure must do
//
// A closure may run more than once, and each of its pushes is still applied
// once. A push is known by its closure and by its number within that closure,
// so the n-th push must have the same keys and stand for the same work on
// every run. Its values may differ. Each call that writes is one push.
//
// A push that fails also fails its closure, whatever that returns. There is
// nothing to retry: short faults are retried already. A push that holds a NaN
// or an infinity is refused as a diverged model.
//
// # Speed
//
// [Do] moves several variables in one round trip, with memory that the caller reuses.
package ps
