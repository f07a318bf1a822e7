// Package layerfs is a sandbox's root file system. It runs inside gVisor's kernel.
//
// It shows three things as one tree: the image, the layer that was recorded
// when the machine started, and what has been written since. The first two are
// read when they are first needed, so starting costs the same whatever they
// hold. Writes go, page by page, to one scratch file on the host's disk.
//
// Every change passes through here, so a capture knows the exact paths and
// blocks. A checkpoint holds only the files that are in use, and none of their data.
//
// Locks are taken in this order:
//
//	filesystem.mu
//	  openFile.writeMu
//	    gVisor's lock on a process's mappings
//	      openFile.mapsMu
//	        gVisor's lock on a process's page tables
//	          inode.mu
//	            filesystem.inodesMu, filesystem.namesMu
package layerfs
