// Package job runs one program in any role: coordinator, worker or parameter
// server. With no role it starts a local cluster of itself and supervises it.
//
//	func main() {
//		job.Main(func(ctx context.Context, c *coordinator.Coordinator) error { ... })
//	}
//
// The job's folder holds status.json, checkpoints and logs. Running the same
// command on the same folder resumes the job.
//
// A program needs [Main] or [Config.Main], perhaps [Folder], [Report] and [Record], and
// [InProcess] for its tests. [ReadStatus], [Stop] and [Scale] act on a job from outside.
// The other functions are for a launcher that has its own command line, as muster does.
//
// # Exit codes
//
//	0         The job succeeded. Its workers and servers exit 0 too.
//	1         The job failed and a restart would not help, or a newer coordinator took over.
//	2         Bad flags or settings.
//	138       Parameters were lost, or the store stayed away: start the coordinator again. Other nodes stay up.
//	130, 143  Stopped by SIGINT or SIGTERM, after a checkpoint.
//	129       The same for SIGHUP.
//	134       A crash.
//
// The restart code comes from --restart-exit-code, else MUSTER_RESTART_EXIT_CODE,
// else TF_CLIENT_NON_FATAL_RESTART_EXIT_CODE.
package job
