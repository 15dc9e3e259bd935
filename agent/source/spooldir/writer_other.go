//go:build !linux

package spooldir

import "os"

func hasWriter(*os.File) bool { return false }
