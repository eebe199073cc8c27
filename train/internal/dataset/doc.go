// Package dataset takes the built-in trainer from paths to encoded rows. It never touches the cluster.
//
// A [Scanner] leads a scan, whose tasks an [Executor] does on any machine. On this one alone, that is:
//
//	train, enc, err := dataset.Scan(ctx, []string{"clicks/"}, opts)
//	test, err := dataset.ScanWith(ctx, []string{"test.csv"}, opts, enc)
//	plans := train.Plans(dataset.Division{Seed: 1, HoldOut: 0.1}) // one for each of the [Bundles]
//
// [Scanner.Resume] finds the data of a [Description] again on a later start. The Description, the encoding and the [Plan]
// travel as JSON or CBOR. Each worker reads pieces:
//
//	reader, err := dataset.Open(train, enc)
//	rows, err := reader.Piece(ctx, plan, dataset.Training, i) // i < plan.Pieces(dataset.Training)
//
// A piece is either all training rows or all held-out rows. Its rows come in short
// scattered runs, so shuffle them into batches with [feature.Rows.Take]. For rows that are needed once, [Reader.Packed] costs less.
//
// [OpenStream] reads files in input order, and [Encode] encodes rows given in memory.
//
// An error is a [*DataError], a [*RowError], an [*OptionError], an invalid setting, a fault of
// the machine or the store, or the context's.
package dataset
