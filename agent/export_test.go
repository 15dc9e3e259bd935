package agent

import "github.com/spillwaylog/spillway/dualchannel"

// AdjustChannels changes each channel's options after they are read from its keys.
func (o *Options) AdjustChannels(adjust func(*dualchannel.Options)) { o.adjustChannel = adjust }
