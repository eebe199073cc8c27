package model

// IsBuiltIn reports whether the network is one of this package's. Such a one never changes its batch. In scoring it changes no row of
// a table either, and reads only those that the batch's index names.
func (m *Model) IsBuiltIn() bool {
	_, builtIn := m.Network.(*network)
	return builtIn
}
