package coord

// Hub is the old name of Coordinator.
type Hub = Coordinator
