// Package dashboard keeps a job's history, and serves the page that shows it.
//
// A [Recorder] gathers curves, events and samples in memory, within fixed
// bounds, and stores them in the background. [Serve] streams a [View] of them
// to the page in assets, which is plain JavaScript with no build step.
package dashboard
