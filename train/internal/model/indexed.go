package model

// ReadsOnlyIndexedRows reports whether scoring is known to change no row of a table, and to read only those that the batch's index names.
func (m *Model) ReadsOnlyIndexedRows() bool {
	_, builtIn := m.Network.(*network)
	return builtIn
}
