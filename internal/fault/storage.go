package fault

// The reasons for a folder that cannot hold a job. They are stored in status.json, so they never change.
const (
	FolderNotShared    = "folder_not_shared"
	NoConditionalWrite = "no_conditional_writes"
)
