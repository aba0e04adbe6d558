name: band
