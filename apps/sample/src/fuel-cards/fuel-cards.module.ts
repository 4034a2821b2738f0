import { Module } from '@nestjs/common';
import { FuelCardApi } from './fuel-card-api.js';

@Module({ providers: [FuelCardApi], exports: [FuelCardApi] })
export class FuelCardsModule {}
