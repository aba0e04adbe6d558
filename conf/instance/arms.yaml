# What data.arms becomes when there is no data.log.
name: arms
path: null
columns: null
features: null
categories: null
encoding: null
decimal: null
