package train

import "testing"

// ShrinkValues sets the size of a page of values and the limit of a column's, for a test that runs beside no other.
func ShrinkValues(t *testing.T, pageBytes, limitBytes int) {
	usualPage, usualLimit := valuesPageBytes, maxValuesBytes
	valuesPageBytes, maxValuesBytes = pageBytes, limitBytes
	t.Cleanup(func() { valuesPageBytes, maxValuesBytes = usualPage, usualLimit })
}

// ShrinkRanking makes a test's ranking take several shares of the users, and several closures for each.
func ShrinkRanking(t *testing.T, rows int64, bytes int) {
	usualRows, usualBytes := rankedRows, queriesBytes
	rankedRows, queriesBytes = rows, bytes
	t.Cleanup(func() { rankedRows, queriesBytes = usualRows, usualBytes })
}
