//go:build !unix

package taildir

import "io/fs"

// The source refuses to start on these systems.

func identify(fs.FileInfo) fileID { return fileID{} }
func isDeleted(fs.FileInfo) bool  { return false }
