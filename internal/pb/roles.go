package pb

// The roles of a node, as a Hello, a Failure, the status and --role spell them.
const (
	RoleCoordinator = "coordinator"
	RoleWorker      = "worker"
	RoleServer      = "ps"
)
