# The same tuning as the embedded server's: it shortens the wait between two steps of a run.
history.transferProcessorMaxPollRPS: [{value: 1000}]
history.timerProcessorMaxTimeShift: [{value: 20ms}]
system.enableActivityEagerExecution: [{value: true}]
matching.numTaskqueueReadPartitions: [{value: 1}]
matching.numTaskqueueWritePartitions: [{value: 1}]

# Lets the first run use treadle's search attributes as soon as the worker has added them.
system.forceSearchAttributesCacheRefreshOnRead: [{value: true}]
